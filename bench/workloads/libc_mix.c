/* Spends its time in the C library, on two threads: sorting, formatting, matching and copying. */
#include <math.h>
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 25, LINES = 2000, BLOCK = 1 << 20 };

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void *work(void *sum)
{
    regex_t pattern;
    FILE *null = fopen("/dev/null", "w");
    if (!null || regcomp(&pattern, "[0-9]+\\.[0-9]*7 (a|b)", REG_EXTENDED))
        exit(1);
    for (int round = 0; round < ROUNDS; round++) {
        char *lines[LINES], *block = calloc(2, BLOCK);
        for (int i = 0; i < LINES; i++)
            if (asprintf(&lines[i], "%.9f %x", sin(i) * pow(i, 1.5), i * round) < 0)
                exit(1);
        qsort(lines, LINES, sizeof *lines, compare);
        for (int i = 0; i < LINES; i++) {
            *(double *)sum += strtod(lines[i], NULL) + regexec(&pattern, lines[i], 0, NULL, 0);
            fprintf(null, "%s\n", lines[i]);
            memset(block, i, 8 * i);
            memmove(block + i, block, 8 * i);
            memcpy(block + BLOCK, block + i, 8 * i);
            free(lines[i]);
        }
        fwrite(block, BLOCK, 2, null);
        free(block);
    }
    return NULL;
}

int main(void)
{
    double sums[2] = {0};
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, &sums[0]))
        return 1;
    work(&sums[1]);
    return pthread_join(thread, NULL);
}
