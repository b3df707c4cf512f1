// An ONC RPC echo service on libtirpc, with no port mapper: `rpc_echo serve|call PORT`. The caller goes on
// until its input ends.
#include <arpa/inet.h>
#include <poll.h>
#include <rpc/rpc.h>

#include <cstdarg>
#include <cstdio>
#include <random>
#include <string>

namespace {

constexpr rpcprog_t program = 0x20000099;
constexpr unsigned record_size = 1 << 20;

bool_t code_record(XDR* stream, ...) {
    va_list arguments;
    va_start(arguments, stream);
    auto* record = va_arg(arguments, std::string*);
    va_end(arguments);
    return xdr_opaque(stream, record->data(), record_size);
}

void echo(svc_req* /*request*/, SVCXPRT* transport) {
    std::string record(record_size, '\0');
    if (svc_getargs(transport, code_record, reinterpret_cast<caddr_t>(&record))) {
        svc_sendreply(transport, code_record, &record);
    }
}

int serve(const sockaddr_in& where) {
    const int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, reinterpret_cast<const sockaddr*>(&where), sizeof where) != 0) return 1;
    if (listen(listener, 1) != 0 || !svc_register(svctcp_create(listener, 0, 0), program, 1, echo, 0))
        return 1;
    svc_run();
    return 1;
}

int call(sockaddr_in where) {
    int connection = RPC_ANYSOCK;
    CLIENT* client = clnttcp_create(&where, program, 1, &connection, 0, 0);
    if (client == nullptr) return 1;
    std::minstd_rand random;
    std::string sent(record_size, '\0');
    std::string echoed = sent;
    for (char& byte : sent) byte = static_cast<char>(random());
    int calls = 0;
    for (pollfd input{0, POLLIN, 0}; poll(&input, 1, 0) == 0; ++calls) {
        sent = sent.substr(1) + sent.front();
        if (clnt_call(client, 1, code_record, &sent, code_record, &echoed, (timeval{60, 0})) != RPC_SUCCESS) {
            clnt_perror(client, "call");
            return 1;
        }
        if (echoed != sent) return 1;
    }
    clnt_destroy(client);
    std::printf("%d records came back whole\n", calls);
    return 0;
}

}  // namespace

int main(int count, char** words) {
    if (count != 3) return 2;
    const sockaddr_in where{AF_INET, htons(std::stoi(words[2])), {htonl(INADDR_LOOPBACK)}};
    return std::string{words[1]} == "serve" ? serve(where) : call(where);
}
