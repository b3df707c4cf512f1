// usage: client ADDRESS PORT
// Talks to an echo server, starts a child and a thread, says what it saw, and exits with 7. It is C because
// Debian has no C++ library for musl.
#include <arpa/inet.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { rounds = 500, message_size = 16384 };

// An old libc lacks these, though the library has entry points for them.
extern int close_range(unsigned first, unsigned last, int flags) __attribute__((weak));
static const char* const sought = "epoll_pwait2";

static int echoes(int fd, int round) {
    static char sent[message_size], received[message_size];
    memset(sent, round, sizeof sent);
    struct pollfd readable = {fd, POLLIN, 0};
    return write(fd, sent, sizeof sent) == sizeof sent && poll(&readable, 1, -1) == 1 &&
           recv(fd, received, sizeof received, MSG_WAITALL) == sizeof received &&
           memcmp(sent, received, sizeof sent) == 0;
}

static void* converse(void* server) {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    int done = 0;
    if (connect(fd, server, sizeof(struct sockaddr_in)) != 0) perror("connect");
    while (done < rounds && echoes(fd, done)) ++done;
    printf("%d echoes\n", done);
    close(fd);
    return NULL;
}

int main(int count, char** arguments) {
    if (count != 3) return 2;
    struct sockaddr_in server = {AF_INET, htons(atoi(arguments[2])), {inet_addr(arguments[1])}};
    pthread_t thread;
    if (pthread_create(&thread, NULL, converse, &server) != 0 || pthread_join(thread, NULL) != 0) return 1;

    int status = 0;
    if (fork() == 0) _exit(3);
    wait(&status);
    printf("child: %d\n", WEXITSTATUS(status));
    printf("close_range: %d\n%s: %d\n", close_range != NULL, sought, dlsym(NULL, sought) != NULL);
    return 7;
}
