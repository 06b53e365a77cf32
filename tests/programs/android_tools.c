/* Stand-ins for run-as, getprop, setprop and sudo in a guest, by the name that it is called by. */
#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PROPERTY_FILE "/etc/perf_harden"

enum { APP_USER = 10123 };

static int write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    return !file || fputs(text, file) < 0 || fclose(file) != 0;
}

static int become(int user, char **command)
{
    if (setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0)
        execvp(command[0], command);
    perror(command[0]);
    return 1;
}

static int run_as(const char *package, char **command)
{
    if (chdir("/data/data") == 0 && chdir(package) == 0)
        return become(APP_USER, command);
    fprintf(stderr, "run-as: unknown package: %s\n", package);
    return 1;
}

int main(int argc, char **argv)
{
    const char *name = basename(argv[0]);
    if (strcmp(name, "run-as") == 0 && argc > 2)
        return run_as(argv[1], argv + 2);
    if (strcmp(name, "sudo") == 0 && argc > 2 && strcmp(argv[1], "-n") == 0)
        return become(0, argv + 2);
    if (argc < 2 || strcmp(argv[1], "security.perf_harden") != 0)
        return 2;
    if (strcmp(name, "getprop") == 0)
        return become(0, (char *[]){"cat", PROPERTY_FILE, NULL});
    /* As Android's init does when the property changes. */
    return argc < 3 || write_file(PROPERTY_FILE, argv[2]) ||
           write_file("/proc/sys/kernel/perf_event_paranoid", *argv[2] == '0' ? "1" : "3");
}
