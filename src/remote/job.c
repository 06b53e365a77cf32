#include "remote/job.h"

static void put_string(struct buffer *out, const char *text)
{
    buffer_put_text(out, text ? text : "");
    buffer_put_uint(out, 0, 1);
}

void job_encode(const struct job *job, struct buffer *out)
{
    put_string(out, job->command);
    put_string(out, job->app);
    put_string(out, job->result_name);
    put_string(out, job->config_name);
    put_string(out, job->config);
    buffer_put_uint(out, job->wants_readiness, 1);
    vector_each (word, &job->words)
        put_string(out, *word);
}

bool job_decode(struct job *job, struct span bytes)
{
    struct cursor cursor = cursor_over(bytes);
    job->command = cursor_string(&cursor);
    job->app = cursor_string(&cursor);
    job->result_name = cursor_string(&cursor);
    job->config_name = cursor_string(&cursor);
    job->config = cursor_string(&cursor);
    job->wants_readiness = cursor_u8(&cursor);
    while (cursor.left)
        vector_push(&job->words, cursor_string(&cursor));
    return !cursor.failed;
}

void job_deinit(struct job *job)
{
    vector_free(&job->words);
}
