package main

type summer struct{ sum uint64 }

func mix(value uint64) uint64 {
	return (value*value)>>7 ^ value*31
}

//go:noinline
func (s *summer) work(count uint64) {
	for i := uint64(0); i < count; i++ {
		s.sum = mix(s.sum + i)
	}
}

func main() {
	var s summer
	s.work(60000000)
	println(s.sum)
}
