// The observer on controller-runtime: a controller that only reads, driven through standard input.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kubewright.dev/bench/controller-runtime/internal/setup"
)

var (
	flags      = flag.NewFlagSet("observer", flag.ExitOnError)
	kubeconfig = flags.String("kubeconfig", "", "the kubeconfig of the benchmark's control plane")
	kind       = flags.String("kind", "", "pods, widgets or secrets")
	objects    = flags.Int("objects", 0, "how many objects were loaded")
	namespace  = flags.String("namespace", "", "watch only this namespace")
	sleepMs    = flags.Int("sleep-ms", 0, "how long each reconcile sleeps")
	reads      = flags.Bool("reads", false, "index Pods by owner, for the read commands")
	_          = flags.Bool("streaming", false, "ignored: client-go finds out for itself")
	_          = flags.Bool("keep-decoded", false, "ignored: objects are always decoded")
)

func main() {
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	var err error
	switch *kind {
	case "pods":
		err = observe(&corev1.Pod{}, podDigest)
	case "widgets":
		err = observe(&Widget{}, widgetDigest)
	case "secrets":
		err = observe(&corev1.Secret{}, secretDigest)
	default:
		err = fmt.Errorf("unknown kind %q", *kind)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func observe[K client.Object](prototype K, digest func(K) uint32) error {
	ctx := context.Background()
	registerWidget(scheme.Scheme)
	// Nothing here changes an object, so reads can share the cache's memory as the Rust contenders' do.
	caching := cache.Options{DefaultUnsafeDisableDeepCopy: new(true)}
	if *namespace != "" {
		caching.DefaultNamespaces = map[string]cache.Config{*namespace: {}}
	}
	manager, err := setup.Manager(*kubeconfig, scheme.Scheme, caching)
	if err != nil {
		return err
	}
	if *reads {
		if err := manager.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, ownerIndex, ownerUIDs); err != nil {
			return err
		}
	}

	tally := newTally(*objects, time.Duration(*sleepMs)*time.Millisecond)
	reconciler := reconcile.AsReconciler(manager.GetClient(), &reader[K]{tally, digest})
	if err := ctrl.NewControllerManagedBy(manager).For(prototype).Complete(reconciler); err != nil {
		return err
	}
	// Asked for now, so that the wait below includes it.
	if _, err := manager.GetCache().GetInformer(ctx, prototype); err != nil {
		return err
	}
	go func() { log.Fatal(manager.Start(ctx)) }()
	if !manager.GetCache().WaitForCacheSync(ctx) {
		return fmt.Errorf("the cache did not sync")
	}
	return serve(ctx, tally, manager.GetClient())
}

type reader[K client.Object] struct {
	tally  *tally
	digest func(K) uint32
}

func (r *reader[K]) Reconcile(_ context.Context, object K) (ctrl.Result, error) {
	return ctrl.Result{}, r.tally.record(object, r.digest(object))
}
