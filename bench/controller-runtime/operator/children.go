package main

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const instanceLabel = "demo.example.com/databaseset"

// These functions leave the server's defaults in place, or CreateOrUpdate would write on every pass.

func shapeService(service *corev1.Service, db *DatabaseSet) {
	service.Labels = labels(db)
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.Selector = labels(db)
	service.Spec.Ports = []corev1.ServicePort{{
		Name: "database", Port: db.Spec.Port, TargetPort: intstr.FromInt32(db.Spec.Port), Protocol: corev1.ProtocolTCP,
	}}
}

func shapeStatefulSet(set *appsv1.StatefulSet, db *DatabaseSet) {
	if set.CreationTimestamp.IsZero() {
		set.Spec.ServiceName = db.Name
		set.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels(db)}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "database"}}
		for _, claim := range db.Spec.VolumeClaimTemplates {
			set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates,
				corev1.PersistentVolumeClaim{ObjectMeta: claim.ObjectMeta, Spec: claim.Spec})
		}
	}
	set.Labels = labels(db)
	set.Spec.Replicas = new(db.Spec.Replicas)
	set.Spec.Template.Labels = labels(db)

	container := &set.Spec.Template.Spec.Containers[0]
	container.Image = db.Spec.Image
	container.Ports = []corev1.ContainerPort{{ContainerPort: db.Spec.Port, Protocol: corev1.ProtocolTCP}}
	container.Resources = db.Spec.Resources
	container.VolumeMounts = nil
	for _, claim := range db.Spec.VolumeClaimTemplates {
		container.VolumeMounts = append(container.VolumeMounts,
			corev1.VolumeMount{Name: claim.Name, MountPath: "/data/" + claim.Name})
	}
}

func labels(db *DatabaseSet) map[string]string {
	return map[string]string{instanceLabel: db.Name}
}
