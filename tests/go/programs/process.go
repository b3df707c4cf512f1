package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
)

func talk(link net.Conn) {
	for i, word := 0, make([]byte, 1000); i < 2000; i++ {
		must(link.Write(word))
		must(io.ReadFull(link, word))
	}
}

// identity prints what a program can learn of itself, and then of its next self. With an address it also gives a
// connection, with bytes unread, to a child.
func identity(arguments []string) {
	fmt.Println(os.Args, must(os.Executable()), len(must(os.ReadFile("/proc/self/exe"))))
	fmt.Println(os.SameFile(must(os.Stat("/proc/self/exe")), must(os.Stat(must(os.Executable())))))
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name != "LD_PRELOAD" {
			fmt.Print(name, " ")
		}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	check(syscall.Kill(os.Getpid(), syscall.SIGUSR1))
	fmt.Println(<-signals, exec.Command("/no/such/program").Run())

	link := must(net.Dial("tcp", arguments[0]))
	talk(link)
	must(link.Write([]byte("for the child")))
	command := exec.Command("/proc/self/exe", "child")
	command.Stdin = must(link.(*net.TCPConn).File())
	fmt.Printf("%s\n", must(command.Output()))
	if len(arguments) == 1 {
		fmt.Printf("%q %q\n", must(os.ReadFile("/proc/self/comm")), must(os.ReadFile("/proc/self/cmdline")))
		check(syscall.Exec("/proc/self/exe", append(os.Args, "again"), os.Environ()))
	}
	os.Exit(7)
}

func child([]string) {
	must(io.CopyN(os.Stdout, os.Stdin, int64(len("for the child"))))
}

// setuid ADDRESS prints the users that its threads have, after a change in the midst of a conversation.
func setuid(arguments []string) {
	link := must(net.Dial("tcp", arguments[0]))
	talk(link)
	done := make(chan bool)
	go func() { talk(link); done <- true }()
	check(syscall.Setuid(65534))
	<-done
	users := map[string]bool{}
	for _, path := range must(filepath.Glob("/proc/self/task/*/status")) {
		if status, err := os.ReadFile(path); err == nil {
			_, rest, _ := strings.Cut(string(status), "Uid:")
			users[strings.Fields(rest)[0]] = true
		}
	}
	fmt.Println(users)
}
