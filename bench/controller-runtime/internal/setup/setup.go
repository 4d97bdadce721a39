// Package setup makes the manager that both Go programs use.
package setup

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Manager connects with that kubeconfig alone. Protobuf for built-in kinds and the priority queue are
// controller-runtime's defaults.
func Manager(kubeconfig string, scheme *runtime.Scheme, caching cache.Options) (ctrl.Manager, error) {
	ctrl.SetLogger(zap.New())
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig %q: %w", kubeconfig, err)
	}
	rest, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	// No client-side rate limit, as with ctrl.GetConfig. On loopback, gzip would only cost CPU.
	rest.QPS = -1
	rest.DisableCompression = true
	caching.DefaultTransform = cache.TransformStripManagedFields()
	return ctrl.NewManager(rest, ctrl.Options{
		Scheme:     scheme,
		Cache:      caching,
		Controller: config.Controller{MaxConcurrentReconciles: 8},
		Metrics:    metrics.Options{BindAddress: "0"},
	})
}
