package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const ownerIndex = "owner"

// serve announces that the cache is synced, then answers commands until standard input ends.
func serve(ctx context.Context, tally *tally, cached client.Reader) error {
	fmt.Println("ok")
	var keys []client.ObjectKey
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		var numbers []uint64
		switch command, argument, _ := strings.Cut(lines.Text(), " "); command {
		case "release":
			tally.release()
		case "tally":
			numbers = []uint64{tally.passes.Load(), tally.checksum.Load()}
		case "arrivals":
			numbers = tally.arrivalTimes()
		case "keys":
			keys = nil
			for key := range strings.FieldsSeq(argument) {
				namespace, name, _ := strings.Cut(key, "/")
				keys = append(keys, client.ObjectKey{Namespace: namespace, Name: name})
			}
		default:
			rounds, err := strconv.Atoi(argument)
			if err != nil {
				return fmt.Errorf("a read takes a number of rounds: %w", err)
			}
			reads := podReads{cached: cached}
			for range rounds {
				if err := reads.once(ctx, command, keys); err != nil {
					return err
				}
			}
			numbers = []uint64{reads.sum}
		}
		reply := "ok"
		for _, number := range numbers {
			reply += " " + strconv.FormatUint(number, 10)
		}
		fmt.Println(reply)
	}
	return lines.Err()
}

type podReads struct {
	cached client.Reader
	sum    uint64
}

func (r *podReads) once(ctx context.Context, read string, keys []client.ObjectKey) error {
	switch read {
	case "get":
		var pod corev1.Pod
		for _, key := range keys {
			if err := r.cached.Get(ctx, key, &pod); err != nil {
				return err
			}
			r.glance(&pod)
		}
	case "children":
		for _, key := range keys {
			if err := r.list(ctx, client.InNamespace(key.Namespace), client.MatchingFields{ownerIndex: key.Name}); err != nil {
				return err
			}
		}
	case "scan", "scan-view":
		return r.list(ctx)
	default:
		return fmt.Errorf("unknown command %q", read)
	}
	return nil
}

func (r *podReads) list(ctx context.Context, options ...client.ListOption) error {
	var pods corev1.PodList
	err := r.cached.List(ctx, &pods, options...)
	for i := range pods.Items {
		r.glance(&pods.Items[i])
	}
	return err
}

func (r *podReads) glance(pod *corev1.Pod) {
	r.sum += uint64(len(pod.Spec.Containers[0].Image) + len(pod.Status.PodIP))
}

func ownerUIDs(object client.Object) (uids []string) {
	for _, owner := range object.GetOwnerReferences() {
		uids = append(uids, string(owner.UID))
	}
	return uids
}
