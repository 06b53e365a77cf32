#include "remote/address.h"

#include "base/text.h"

#include <ctype.h>

/* ssh hands hosts and users to a shell, through the %h and %r of a ProxyCommand. */
static bool is_plain(const char *word, const char *punctuation)
{
    for (const char *at = word; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(punctuation, *at))
            return false;
    return *word && *word != '-';
}

static bool parse_ssh(struct address *address, char *text)
{
    char *host = strrchr(text, '@'), *user = host ? text : NULL;
    host = host ? host + 1 : text;
    if (user)
        host[-1] = 0;
    char *port = host;
    if (*host == '[') {
        host++;
        strsep(&port, "]");
        if (!port || (*port && *port != ':'))
            return false;
    }
    strsep(&port, ":");
    uint64_t number;
    if (port && (*port == '0' || !text_to_uint(port, &number) || number > UINT16_MAX))
        return false;
    address->name = user ? string_format("%s@%s", user, host) : string_copy(host);
    address->port = port ? string_copy(port) : NULL;
    return is_plain(host, ".-_:%+") && (!user || is_plain(user, ".-_@+"));
}

struct error *address_parse(struct address *address, const char *url)
{
    address_deinit(address);
    bool is_ssh = text_starts_with(url, "ssh://");
    if (!is_ssh && !text_starts_with(url, "adb://"))
        return error_usage("'%s' is neither ssh://[USER@]HOST[:PORT] nor adb://[SERIAL]", url);
    *address = (struct address){.url = url, .transport = is_ssh ? TRANSPORT_SSH : TRANSPORT_ADB};
    OWNED_MEMORY char *rest = string_copy(strchr(url, '/') + 2);
    if (text_ends_with(rest, "/"))
        rest[strlen(rest) - 1] = 0;
    if (is_ssh)
        return parse_ssh(address, rest)
                   ? NULL
                   : error_usage("'%s' is not of the form ssh://[USER@]HOST[:PORT]", url);
    address->name = MOVE(rest);
    if (*address->name && !is_plain(address->name, ".-_:%+[]() /"))
        return error_usage("'%s' is not a serial as 'adb devices' lists them", address->name);
    return NULL;
}

void address_deinit(struct address *address)
{
    free(address->name);
    free(address->port);
    *address = (struct address){0};
}
