// Spins in a goroutine, under known callers.
package main

var sink uint64

//go:noinline
func leaf() {
	for i := uint64(0); i < 100000; i++ {
		sink += i * i
	}
}

//go:noinline
func middle() {
	for i := 0; i < 2000; i++ {
		leaf()
	}
}

func main() {
	done := make(chan bool)
	go func() {
		middle()
		done <- true
	}()
	<-done
}
