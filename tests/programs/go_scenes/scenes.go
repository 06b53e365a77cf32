// Usage: scenes MILLISECONDS SCENE... Runs each scene for so much CPU time; "wait" waits for input.
// It imports little, since each version of Go must compile what it imports.
package main

import (
	"os"
	"runtime"
	"syscall"
	"time"
)

var sink uint64
var kept [][]*uint64
var scenes = map[string]func(){
	"turns": turns, "inlined": inlined, "generic": generic, "clock": clock, "allocate": allocate,
	"yield": yield, "grow": grow, "preempt": preempt, "fault": fault, "signal": signal,
	"sleep": sleep, "spawn": spawn, "deep": deep, "wide": wide,
}

//go:noinline
func leafA(count int) {
	for i := 0; i < count; i++ {
		sink = sink*31 + 1
	}
}

//go:noinline
func leafB(count int) {
	for i := 0; i < count; i++ {
		sink = sink*37 + 3
	}
}

//go:noinline
func callerA() { leafA(50000) }

//go:noinline
func callerB() { leafB(50000) }

func turns() {
	callerA()
	callerB()
}

type summer struct{ sum uint64 }

func mix(value uint64) uint64 {
	return (value*value)>>7 ^ value*31 // line of mix
}

func (s *summer) add(value uint64) {
	s.sum = mix(s.sum + value) // line of add
}

// C's compilers name the unlikely part of a function so.
//
//go:noinline
func (s *summer) cold() {
	for i := uint64(0); i < 100000; i++ {
		s.add(i) // line of cold
	}
}

func inlined() {
	new(summer).cold() // line of inlined
}

//go:noinline
func total[T uint32 | uint64](count T) (sum T) {
	for i := T(0); i < count; i++ {
		sum = sum*31 + i
	}
	return
}

func generic() {
	sink += uint64(total(uint32(100000))) + total(uint64(100000))
}

func clock() {
	for i := 0; i < 2000; i++ {
		sink += uint64(time.Since(time.Now()))
	}
}

func allocate() {
	list := make([]*uint64, 20000)
	for i := range list {
		list[i] = new(uint64)
	}
	kept = append(kept[len(kept)/30:], list)
}

func yield() {
	for i := 0; i < 1000; i++ {
		runtime.Gosched()
	}
}

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + 1
}

func grow() {
	done := make(chan int)
	go func() { done <- descend(1000) }()
	<-done
}

//go:noinline
func plunge(depth int) uint64 {
	var room [32]uint64
	if depth == 0 {
		leafA(500000)
	} else {
		room[sink%32] = plunge(depth - 1)
	}
	return room[sink%31]
}

// More frames than the kernel's chain has, in more bytes than its copy.
func deep() {
	sink += plunge(399)
}

//go:noinline
func spread() {
	var room [10000]uint64
	room[sink%10000] = sink
	leafB(500000)
	sink += room[sink%9999]
}

func wide() {
	spread()
}

// Only a signal can stop the loop, which each collection must do.
func preempt() {
	done := make(chan bool, 1)
	go func() {
		for i := 0; i < 20; i++ {
			runtime.GC()
		}
		done <- true
	}()
	for len(done) == 0 {
		callerA()
	}
}

//go:noinline
func load(pointer *uint64) uint64 { return *pointer }

func fault() {
	defer func() {
		recover()
		leafB(50000)
	}()
	sink = load(nil)
}

func signal() {
	for i := 0; i < 100; i++ {
		syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGURG)
	}
}

func sleep() {
	syscall.Nanosleep(&syscall.Timespec{Nsec: 1000000}, nil)
	turns()
}

func spawn() {
	syscall.ForkExec("/", nil, nil)
}

func usedMilliseconds() int {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return int((usage.Utime.Nano() + usage.Stime.Nano()) / 1000000)
}

//go:noinline
func repeat(scene func(), milliseconds int) {
	for end := usedMilliseconds() + milliseconds; usedMilliseconds() < end; {
		scene()
	}
}

func main() {
	milliseconds := 0
	for _, digit := range os.Args[1] {
		milliseconds = 10*milliseconds + int(digit-'0')
	}
	for _, name := range os.Args[2:] {
		if name == "wait" {
			os.Stdout.WriteString("ready\n")
			os.Stdin.Read(make([]byte, 1))
		} else {
			repeat(scenes[name], milliseconds)
		}
	}
}
