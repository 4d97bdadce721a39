package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Widget is the benchmark's small custom resource.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              WidgetSpec `json:"spec"`
}

type WidgetSpec struct {
	Host     string   `json:"host"`
	Image    string   `json:"image"`
	Replicas int32    `json:"replicas"`
	Tags     []string `json:"tags"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Widget `json:"items"`
}

func (w *Widget) DeepCopyObject() runtime.Object {
	out := *w
	w.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	out.Spec.Tags = slices.Clone(w.Spec.Tags)
	return &out
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	out := WidgetList{TypeMeta: l.TypeMeta, ListMeta: *l.ListMeta.DeepCopy(), Items: make([]Widget, len(l.Items))}
	for i := range l.Items {
		out.Items[i] = *l.Items[i].DeepCopyObject().(*Widget)
	}
	return &out
}

func registerWidget(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "bench.example.com", Version: "v1"}
	scheme.AddKnownTypes(version, &Widget{}, &WidgetList{})
	metav1.AddToGroupVersion(scheme, version)
}

// The digests cover the same fields as the Rust observers' do.

func podDigest(pod *corev1.Pod) uint32 {
	image := pod.Spec.Containers[len(pod.Spec.Containers)-1].Image
	restarts := pod.Status.ContainerStatuses[0].RestartCount
	return uint32(fnvBasis.text(pod.Name).text(image).text(pod.Status.PodIP).number(restarts))
}

func widgetDigest(widget *Widget) uint32 {
	spec := &widget.Spec
	return uint32(fnvBasis.text(widget.Name).text(spec.Image).text(spec.Tags[len(spec.Tags)-1]).number(spec.Replicas))
}

func secretDigest(secret *corev1.Secret) uint32 {
	key := secret.Data["key"]
	return uint32(fnvBasis.text(secret.Name).text(string(key[len(key)-32:])))
}

// fnv is 32-bit FNV-1a, without the allocations of hash/fnv.
type fnv uint32

const fnvBasis fnv = 0x811c9dc5

func (h fnv) text(text string) fnv {
	for i := range len(text) {
		h = (h ^ fnv(text[i])) * 0x01000193
	}
	return h
}

func (h fnv) number(n int32) fnv {
	return h.text(string([]byte{byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)}))
}
