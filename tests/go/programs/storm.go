package main

import (
	"bytes"
	"io"
	"math/rand"
	"net"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"
)

func forever(step func()) {
	go func() {
		for {
			step()
			time.Sleep(time.Millisecond)
		}
	}()
}

// storm is `echo ADDRESS` or `ADDRESS CONNECTIONS SECONDS` of checked streams, while the runtime profiles,
// collects, makes and ends threads, and starts programs.
func storm(arguments []string) {
	// Go leaks the profiling timer of each thread that ends, and timers count among the user's pending signals.
	// Past this limit it profiles with the process's timer.
	const pendingSignals = 11
	check(syscall.Setrlimit(pendingSignals, &syscall.Rlimit{Cur: 4096, Max: 4096}))
	check(pprof.StartCPUProfile(io.Discard))
	forever(runtime.GC)
	forever(func() { go runtime.LockOSThread() })
	forever(func() {
		// The child puts these in the places of its parent's epoll set and sockets.
		child := exec.Command(os.Args[0], "nothing")
		for len(child.ExtraFiles) < 12 {
			child.ExtraFiles = append(child.ExtraFiles, os.Stderr)
		}
		check(child.Run())
		expect(string(must(exec.Command("echo", "here").Output())) == "here\n", "a child's wrong output")
	})
	if arguments[0] == "echo" {
		echo(arguments[1:])
	}
	const largest = 256 << 10
	repeat(arguments, func() func() {
		var link net.Conn
		dice := rand.New(rand.NewSource(rand.Int63()))
		text, answer := make([]byte, 2*largest), make([]byte, largest)
		dice.Read(text)
		return func() {
			if link == nil {
				link = must(net.Dial("tcp", arguments[0]))
			}
			sent := text[dice.Intn(largest):][:1+dice.Intn(largest)>>dice.Intn(12)]
			check(link.SetDeadline(time.Now().Add(30 * time.Second)))
			done := make(chan int)
			go func() { done <- must(link.Write(sent)) }()
			must(io.ReadFull(link, answer[:len(sent)]))
			expect(<-done == len(sent) && bytes.Equal(sent, answer[:len(sent)]), "a wrong byte")
			if dice.Intn(2000) == 0 {
				check(link.Close())
				link = nil
			}
		}
	})
}
