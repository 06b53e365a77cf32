package main

// #cgo CFLAGS: -O1
// void c_outer(void);
// void c_calls_back(void);
// void c_starts_thread(void);
import "C"

func init() {
	scenes["into_c"] = intoC
	scenes["from_c"] = fromC
	scenes["from_thread"] = fromThread
}

func intoC()      { C.c_outer() }
func fromC()      { C.c_calls_back() }
func fromThread() { C.c_starts_thread() }

//export calledBack
//go:noinline
func calledBack(count C.int) {
	leafB(int(count))
}
