package main

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
)

// echo ADDRESS [discard]
func echo(arguments []string) {
	listener := must(net.Listen("tcp", arguments[0]))
	for {
		go func(link net.Conn) {
			defer link.Close()
			for buffer := make([]byte, 128<<10); ; {
				count, err := link.Read(buffer)
				if err == nil && len(arguments) == 1 {
					_, err = link.Write(buffer[:count])
				}
				if err != nil {
					return
				}
			}
		}(must(listener.Accept()))
	}
}

// objects ADDRESS [DIRECTORY] serves its files, of which a PUT must carry the one that it names; or one page.
func objects(arguments []string) {
	page := bytes.Repeat([]byte("x"), 612)
	check(http.ListenAndServe(arguments[0], http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if len(arguments) == 1 {
			reply.Write(page)
			return
		}
		size := filepath.Base(request.URL.Path)
		path := filepath.Join(arguments[1], size)
		body, _ := io.ReadAll(request.Body)
		reply.Header().Set("Content-Length", size)
		if request.Method == "PUT" && !bytes.Equal(body, must(os.ReadFile(path))) {
			reply.WriteHeader(http.StatusBadRequest)
		}
		file := must(os.Open(path))
		defer file.Close()
		io.Copy(reply, file)
	})))
}

// ping ADDRESS CONNECTIONS SECONDS
func ping(arguments []string) {
	repeat(arguments, func() func() {
		link, sent, answer := must(net.Dial("tcp", arguments[0])), make([]byte, 64), make([]byte, 64)
		round := 0
		return func() {
			round++
			strconv.AppendInt(sent[:0], int64(round), 10)
			must(link.Write(sent))
			must(io.ReadFull(link, answer))
			expect(bytes.Equal(sent, answer), "a wrong echo")
		}
	})
}

// bulk ADDRESS CONNECTIONS SECONDS
func bulk(arguments []string) {
	repeat(arguments, func() func() {
		link, block := must(net.Dial("tcp", arguments[0])), bytes.Repeat([]byte("x"), 128<<10)
		return func() { must(link.Write(block)) }
	})
}

// get ADDRESS CONNECTIONS SECONDS
func get(arguments []string) {
	repeat(arguments, func() func() {
		client := http.Client{Transport: &http.Transport{}}
		return func() {
			reply := must(client.Get("http://" + arguments[0]))
			expect(must(io.Copy(io.Discard, reply.Body)) == 612, "a wrong page")
			reply.Body.Close()
		}
	})
}
