// usage: redis_client ADDRESS
// Has Redis echo messages, and checks them. It is C because Debian has no C++ library for musl.
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { rounds = 5000, body_size = 4000 };

int main(int count, char** arguments) {
    if (count != 2) return 2;
    const struct sockaddr_in server = {AF_INET, htons(6379), {inet_addr(arguments[1])}};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(fd, (const struct sockaddr*)&server, sizeof server) != 0) return 1;
    for (int round = 0; round < rounds; ++round) {
        static const char command[] = "*2\r\n$4\r\nECHO\r\n";
        static char request[body_size + 64], reply[sizeof request];
        const int size =
            snprintf(request, sizeof request, "%s$%d\r\n%0*d\r\n", command, body_size, body_size, round);
        const char* const echo = request + strlen(command);
        if (write(fd, request, size) != size || recv(fd, reply, strlen(echo), MSG_WAITALL) <= 0 ||
            memcmp(reply, echo, strlen(echo)) != 0)
            return 1;
        usleep(100);
    }
    printf("%d echoes\n", rounds);
    return 0;
}
