// Counts SIGRTMIN until SIGRTMIN+1 arrives, and prints the count. The lower number is always taken first.
#include <signal.h>
#include <stdio.h>

int main(void) {
    sigset_t both;
    sigemptyset(&both);
    sigaddset(&both, SIGRTMIN);
    sigaddset(&both, SIGRTMIN + 1);
    sigprocmask(SIG_BLOCK, &both, NULL);
    puts("ready");
    fflush(stdout);
    int count = 0;
    while (sigwaitinfo(&both, NULL) == SIGRTMIN)
        count++;
    printf("%d\n", count);
    return 0;
}
