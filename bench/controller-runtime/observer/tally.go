package main

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// tally holds the latest digest of each object, like the Rust observers' Tally.
type tally struct {
	released chan struct{}
	release  func()
	sleep    time.Duration
	digests  []atomic.Uint32
	checksum atomic.Uint64
	passes   atomic.Uint64

	mutex    sync.Mutex
	arrivals map[int]uint64
}

func newTally(objects int, sleep time.Duration) *tally {
	released := make(chan struct{})
	return &tally{
		released: released,
		release:  sync.OnceFunc(func() { close(released) }),
		sleep:    sleep,
		digests:  make([]atomic.Uint32, objects),
		arrivals: map[int]uint64{},
	}
}

func (t *tally) record(object client.Object, digest uint32) error {
	<-t.released
	slot, err := strconv.Atoi(strings.TrimPrefix(object.GetAnnotations()["slot"], "slot-"))
	if err != nil {
		return err
	}
	if slot < len(t.digests) {
		t.checksum.Add(uint64(digest) - uint64(t.digests[slot].Swap(digest)))
		t.passes.Add(1)
	} else {
		t.arrive(slot)
	}
	time.Sleep(t.sleep)
	return nil
}

func (t *tally) arrive(slot int) {
	now := uint64(time.Now().UnixNano())
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.arrivals[slot] == 0 {
		t.arrivals[slot] = now
	}
}

func (t *tally) arrivalTimes() (times []uint64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, slot := range slices.Sorted(maps.Keys(t.arrivals)) {
		times = append(times, t.arrivals[slot])
	}
	return times
}
