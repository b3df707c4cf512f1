#include "tools/smc/request.hpp"

int main(int count, char** arguments) {
    return usersmc::tools::run_smc(usersmc::diag::mode::smcr, {arguments + 1, arguments + count});
}
