// usage: musl_calls LANES
// Makes the calls in which musl differs from glibc, and prints their results. With LANES=1 it insists on
// lanes.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static int near, far, set, wants_lanes, clean_ups;

static unsigned long received_on_tcp(void) {
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    // Inline, since the library would add the lane's bytes.
    register long value __asm__("r10") = (long)&info;
    register long length __asm__("r8") = (long)&size;
    long result = 55;
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(near), "S"(IPPROTO_TCP), "d"(TCP_INFO), "r"(value), "r"(length)
                     : "rcx", "r11", "memory");
    return info.tcpi_bytes_received;
}

static void prove_lane(void) {
    for (unsigned long before = -1; before != received_on_tcp();) {
        char byte = 0;
        before = received_on_tcp();
        if (write(far, &byte, 1) != 1 || read(near, &byte, 1) != 1) exit(1);
        if (!wants_lanes) return;
        usleep(100);
    }
}

static void count_clean_up(void* unused) {
    ++clean_ups;
}

static void* wait_for_ever(void* way) {
    char byte;
    struct pollfd readable = {near, POLLIN, 0};
    struct epoll_event event;
    pthread_cleanup_push(count_clean_up, NULL);
    if (strcmp(way, "read") == 0) read(near, &byte, 1);
    if (strcmp(way, "poll") == 0) poll(&readable, 1, -1);
    if (strcmp(way, "epoll") == 0) epoll_wait(set, &event, 1, -1);
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel_in(char* way, int delay) {
    pthread_t thread;
    void* result = NULL;
    prove_lane();
    pthread_create(&thread, NULL, wait_for_ever, way);
    usleep(delay);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    printf("%s: cancelled %d, clean-ups %d\n", way, result == PTHREAD_CANCELED, clean_ups);
}

static void describe(struct msghdr* message, struct iovec* part) {
    memset(message, 0xff, sizeof *message);
    message->msg_name = message->msg_control = NULL;
    message->msg_namelen = message->msg_controllen = 0;
    message->msg_iov = part;
    message->msg_iovlen = 1;
}

static void* outlive_main(void* unused) {
    usleep(50000);
    puts("the last thread ends");
    return NULL;
}

int main(int count, char** arguments) {
    wants_lanes = count == 2 && atoi(arguments[1]);
    struct sockaddr_in address = {AF_INET, htons(7000), {htonl(INADDR_LOOPBACK)}};
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    far = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void*)&address, sizeof address) || listen(listener, 1) ||
        connect(far, (void*)&address, sizeof address))
        return 1;
    near = accept(listener, NULL, NULL);
    set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, near, &(struct epoll_event){EPOLLIN});

    for (int delay = 0; delay <= 20000; delay += 20000) {
        cancel_in("read", delay);
        cancel_in("poll", delay);
        cancel_in("epoll", delay);
    }

    char sent[] = "second", received[16] = "";
    struct msghdr message;
    prove_lane();
    write(far, "first ", 6);
    describe(&message, &(struct iovec){sent, 6});
    sendmsg(far, &message, 0);
    describe(&message, &(struct iovec){received, 12});
    recvmsg(near, &message, MSG_WAITALL);
    puts(received);

    pthread_t thread;
    pthread_create(&thread, NULL, outlive_main, NULL);
    pthread_exit(NULL);
}
