// One program with several parts to play, so that each way of linking is built once.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

var parts = map[string]func(arguments []string){
	"echo": echo, "objects": objects, "ping": ping, "bulk": bulk, "get": get, "nothing": func([]string) {},
	"storm": storm, "identity": identity, "child": child, "setuid": setuid,
}

func main() {
	parts[os.Args[1]](os.Args[2:])
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func expect(holds bool, what string) {
	if !holds {
		panic(what)
	}
}

// repeat has each of arguments[1] workers repeat its step for arguments[2] seconds, and prints the total.
func repeat(arguments []string, worker func() (step func())) {
	workers, seconds := must(strconv.Atoi(arguments[1])), must(strconv.ParseFloat(arguments[2], 64))
	end := time.Now().Add(time.Duration(seconds * float64(time.Second)))
	counts := make(chan int)
	for i := 0; i < workers; i++ {
		go func() {
			step, count := worker(), 0
			for ; count%16 != 0 || time.Now().Before(end); count++ {
				step()
			}
			counts <- count
		}()
	}
	total := 0
	for i := 0; i < workers; i++ {
		total += <-counts
	}
	fmt.Printf("{\"count\": %d, \"rate\": %f}\n", total, float64(total)/(seconds+time.Since(end).Seconds()))
}
