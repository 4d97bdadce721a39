// The example's operator as the Kubebuilder book and controllerutil teach it, with no write that changes nothing.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"kubewright.dev/bench/controller-runtime/internal/setup"
)

const finalizer = "demo.example.com/cleanup"

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: operator KUBECONFIG")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(kubeconfig string) error {
	registerDatabaseSet(scheme.Scheme)
	manager, err := setup.Manager(kubeconfig, scheme.Scheme, cache.Options{})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(&DatabaseSet{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.StatefulSet{}).
		Owns(&corev1.Service{}).
		Complete(&reconciler{manager.GetClient()})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

type reconciler struct {
	client.Client
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var db DatabaseSet
	if err := r.Get(ctx, request.NamespacedName, &db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if db.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.apply(ctx, &db)
	}
	if controllerutil.RemoveFinalizer(&db, finalizer) {
		ctrl.LoggerFrom(ctx).Info("database retired", "endpoint", endpoint(&db))
		return ctrl.Result{}, r.Update(ctx, &db)
	}
	return ctrl.Result{}, nil
}

func (r *reconciler) apply(ctx context.Context, db *DatabaseSet) error {
	if controllerutil.AddFinalizer(db, finalizer) {
		if err := r.Update(ctx, db); err != nil {
			return err
		}
	}
	named := metav1.ObjectMeta{Namespace: db.Namespace, Name: db.Name}
	service, set := &corev1.Service{ObjectMeta: named}, &appsv1.StatefulSet{ObjectMeta: named}
	if err := r.own(ctx, db, service, func() { shapeService(service, db) }); err != nil {
		return err
	}
	if err := r.own(ctx, db, set, func() { shapeStatefulSet(set, db) }); err != nil {
		return err
	}

	before := db.DeepCopyObject().(*DatabaseSet)
	report(db, &set.Status)
	if equality.Semantic.DeepEqual(before.Status, db.Status) {
		return nil
	}
	return r.Status().Update(ctx, db)
}

func (r *reconciler) own(ctx context.Context, db *DatabaseSet, child client.Object, shape func()) error {
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, child, func() error {
		shape()
		return controllerutil.SetControllerReference(db, child, r.Scheme())
	})
	return err
}

func report(db *DatabaseSet, observed *appsv1.StatefulSetStatus) {
	db.Status.ObservedGeneration = db.Generation
	db.Status.Replicas = observed.Replicas
	db.Status.ReadyReplicas = observed.ReadyReplicas
	db.Status.Selector = instanceLabel + "=" + db.Name
	db.Status.Endpoint = endpoint(db)
	ready := metav1.Condition{
		Type:               "Ready",
		Status:             metav1.ConditionFalse,
		Reason:             "WaitingForReplicas",
		Message:            fmt.Sprintf("%d of %d replicas are ready", observed.ReadyReplicas, db.Spec.Replicas),
		ObservedGeneration: db.Generation,
	}
	if observed.ReadyReplicas >= db.Spec.Replicas {
		ready.Status, ready.Reason = metav1.ConditionTrue, "ReplicasReady"
	}
	meta.SetStatusCondition(&db.Status.Conditions, ready)
}

func endpoint(db *DatabaseSet) string {
	return fmt.Sprintf("%s.%s.svc:%d", db.Name, db.Namespace, db.Spec.Port)
}
