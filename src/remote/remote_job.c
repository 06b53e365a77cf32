#include "remote/remote_job.h"

static void put_string(struct buffer *out, const char *text)
{
    buffer_put_text(out, text ? text : "");
    buffer_put_uint(out, 0, 1);
}

void remote_job_encode(const struct remote_job *job, struct buffer *out)
{
    put_string(out, job->command);
    put_string(out, job->app);
    put_string(out, job->result_name);
    put_string(out, job->config_name);
    put_string(out, job->config);
    buffer_put_uint(out, job->wants_readiness, 1);
    buffer_put_uint(out, job->takes_commands, 1);
    buffer_put_uint(out, job->signals.blocked, 8);
    buffer_put_uint(out, job->signals.ignored, 8);
    vector_each (word, &job->words)
        put_string(out, *word);
}

bool remote_job_decode(struct remote_job *job, struct span bytes)
{
    struct cursor cursor = cursor_over(bytes);
    job->command = cursor_string(&cursor);
    job->app = cursor_string(&cursor);
    job->result_name = cursor_string(&cursor);
    job->config_name = cursor_string(&cursor);
    job->config = cursor_string(&cursor);
    job->wants_readiness = cursor_u8(&cursor);
    job->takes_commands = cursor_u8(&cursor);
    job->signals.blocked = cursor_u64(&cursor);
    job->signals.ignored = cursor_u64(&cursor);
    while (cursor.left)
        vector_push(&job->words, cursor_string(&cursor));
    return !cursor.failed;
}

void remote_job_deinit(struct remote_job *job)
{
    vector_free(&job->words);
}

void remote_job_replace_name(struct buffer *text, const char *from, const char *to)
{
    struct buffer renamed = {0};
    struct span rest = buffer_span(text);
    size_t length = strlen(from);
    for (const uint8_t *at; rest.size && (at = memmem(rest.bytes, rest.size, from, length));) {
        buffer_put(&renamed, rest.bytes, at - rest.bytes);
        buffer_put_text(&renamed, to);
        rest = span_from(rest, at - rest.bytes + length);
    }
    buffer_put(&renamed, rest.bytes, rest.size);
    buffer_deinit(text);
    *text = renamed;
}
