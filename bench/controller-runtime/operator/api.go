package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// DatabaseSet is the custom resource that the example operator declares.
type DatabaseSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              DatabaseSetSpec   `json:"spec"`
	Status            DatabaseSetStatus `json:"status,omitzero"`
}

type DatabaseSetSpec struct {
	Image                string                      `json:"image"`
	Replicas             int32                       `json:"replicas"`
	Port                 int32                       `json:"port"`
	Resources            corev1.ResourceRequirements `json:"resources,omitzero"`
	VolumeClaimTemplates []ClaimTemplate             `json:"volumeClaimTemplates,omitempty"`
}

// ClaimTemplate has no status, so that an update sends the spec back as it was and keeps its generation.
type ClaimTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              corev1.PersistentVolumeClaimSpec `json:"spec"`
}

type DatabaseSetStatus struct {
	ObservedGeneration int64              `json:"observedGeneration"`
	Replicas           int32              `json:"replicas"`
	ReadyReplicas      int32              `json:"readyReplicas"`
	Selector           string             `json:"selector"`
	Endpoint           string             `json:"endpoint"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

type DatabaseSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []DatabaseSet `json:"items"`
}

func (d *DatabaseSet) DeepCopyObject() runtime.Object {
	out := *d
	d.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	d.Spec.Resources.DeepCopyInto(&out.Spec.Resources)
	out.Spec.VolumeClaimTemplates = slices.Clone(d.Spec.VolumeClaimTemplates)
	for i := range d.Spec.VolumeClaimTemplates {
		from, to := &d.Spec.VolumeClaimTemplates[i], &out.Spec.VolumeClaimTemplates[i]
		from.ObjectMeta.DeepCopyInto(&to.ObjectMeta)
		from.Spec.DeepCopyInto(&to.Spec)
	}
	out.Status.Conditions = slices.Clone(d.Status.Conditions)
	return &out
}

func (l *DatabaseSetList) DeepCopyObject() runtime.Object {
	out := DatabaseSetList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: make([]DatabaseSet, len(l.Items))}
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopyObject().(*DatabaseSet)
	}
	return &out
}

func registerDatabaseSet(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "demo.example.com", Version: "v1alpha1"}
	scheme.AddKnownTypes(version, &DatabaseSet{}, &DatabaseSetList{})
	metav1.AddToGroupVersion(scheme, version)
}
