/* A web server on loopback that misbehaves to order. Usage: http_server DIR
 *
 * /BEHAVIOUR/PATH serves DIR/PATH in one of the ways in the table below. It prints its port, and
 * then "TARGET FIRST-BYTE" for each request. It also answers as a proxy, and ends by itself. */
#include "core/file.h"
#include "core/path.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LIFETIME_S = 120, HEAD_MAX = 8192, FILE_MAX = 64 << 20 };

struct request {
    int fd;
    const char *head, *path;
    char *body; /* the file */
    size_t len, from;
    int earlier; /* requests for this behaviour before this one */
};

static void send_status(const struct request *request, int status, const char *headers)
{
    dprintf(request->fd, "HTTP/1.1 %d -\r\nConnection: close\r\nContent-Length: 0\r\n%s\r\n",
            status, headers);
}

/* Promises the rest of the file, and sends at most `limit` bytes of it. */
static void send_file(const struct request *request, size_t limit)
{
    if (request->from && request->from >= request->len) {
        send_status(request, 416, "");
        return;
    }
    size_t rest = request->len - request->from;
    dprintf(request->fd, "HTTP/1.1 %d -\r\nConnection: close\r\nContent-Length: %zu\r\n",
            request->from ? 206 : 200, rest);
    if (request->from)
        dprintf(request->fd, "Content-Range: bytes %zu-%zu/%zu\r\n", request->from,
                request->len - 1, request->len);
    dprintf(request->fd, "%s\r\n",
            str_ends(request->path, "/") ? "Content-Type: text/html\r\n" : "");
    file_write_all(request->fd, request->body + request->from, rest < limit ? rest : limit);
}

static void serve_ok(struct request *request)
{
    send_file(request, SIZE_MAX);
}

static void serve_drop(struct request *request)
{
    send_file(request, request->len / 4);
}

static void serve_no_ranges(struct request *request)
{
    request->from = 0;
    send_file(request, request->earlier ? SIZE_MAX : request->len / 2);
}

static void serve_stall(struct request *request)
{
    send_file(request, request->len / 2);
    request->fd = -1;
}

static void serve_busy(struct request *request)
{
    static const int statuses[] = {500, 503, 429};
    if (request->earlier < (int)ARRAY_LEN(statuses))
        send_status(request, statuses[request->earlier],
                    request->earlier ? "" : "Retry-After: 1\r\n");
    else
        serve_ok(request);
}

static void serve_down(struct request *request)
{
    send_status(request, 502, "");
}

static void serve_moved(struct request *request)
{
    dprintf(request->fd, "HTTP/1.1 302 -\r\nConnection: close\r\nLocation: /drop/%s\r\n\r\n",
            request->path);
}

static void serve_loop(struct request *request)
{
    dprintf(request->fd, "HTTP/1.1 301 -\r\nConnection: close\r\nLocation: /loop/%s\r\n\r\n",
            request->path);
}

static void serve_wrong(struct request *request)
{
    request->body[request->len / 2] ^= 1;
    serve_ok(request);
}

static void serve_wrong_once(struct request *request)
{
    (request->earlier ? serve_ok : serve_wrong)(request);
}

static void serve_long(struct request *request)
{
    request->len++; /* file_read's NUL */
    serve_ok(request);
}

/* For user:secret. */
static void serve_private(struct request *request)
{
    if (strstr(request->head, "Authorization: Basic dXNlcjpzZWNyZXQ="))
        serve_ok(request);
    else
        send_status(request, 401, "WWW-Authenticate: Basic\r\n");
}

/* Answers only once two requests are open, which a client that takes turns never sees. */
static void serve_pair(struct request *request)
{
    static struct request first;
    if (request->earlier % 2 == 0) {
        first = *request;
        request->fd = -1;
        return;
    }
    serve_ok(request);
    serve_ok(&first);
    close(first.fd);
}

/* One that sets `fd` to -1 keeps the connection open. */
static struct behaviour {
    const char *name;
    void (*serve)(struct request *request);
    int requests;
} behaviours[] = {
    {"ok", .serve = serve_ok},
    {"drop", .serve = serve_drop},
    {"no-ranges", .serve = serve_no_ranges},
    {"stall", .serve = serve_stall},
    {"busy", .serve = serve_busy},
    {"down", .serve = serve_down},
    {"moved", .serve = serve_moved},
    {"loop", .serve = serve_loop},
    {"wrong", .serve = serve_wrong},
    {"wrong-once", .serve = serve_wrong_once},
    {"long", .serve = serve_long},
    {"private", .serve = serve_private},
    {"pair", .serve = serve_pair},
};

static char *read_head(struct arena *arena, int fd)
{
    char *head = arena_alloc(arena, HEAD_MAX + 1, 1);
    for (size_t len = 0; len < HEAD_MAX && !strstr(head, "\r\n\r\n");) {
        ssize_t count = read(fd, head + len, HEAD_MAX - len);
        if (count <= 0)
            break;
        len += (size_t)count;
    }
    return head;
}

static void answer(struct arena *arena, const char *dir, struct request *request)
{
    struct strvec words = str_split(arena, request->head, " ?");
    const char *target = words.len > 1 ? words.items[1] : "/";
    const char *range = strstr(request->head, "Range: bytes=");
    request->from = range ? strtoul(range + strlen("Range: bytes="), NULL, 10) : 0;
    printf("%s %zu\n", target, request->from);

    if (str_starts(target, "http://"))
        target += strlen("http://") + strcspn(target + strlen("http://"), "/");
    struct error err;
    for (struct behaviour *b = behaviours; b < behaviours + ARRAY_LEN(behaviours); b++) {
        request->path = str_after(target, str_format(arena, "/%s/", b->name));
        const char *page = str_ends(target, "/") ? "index.html" : NULL;
        if (request->path && path_stays_inside(request->path) &&
            file_read(arena, path_join(arena, dir, request->path, page), FILE_MAX, &request->body,
                      &request->len, &err)) {
            request->earlier = b->requests++;
            b->serve(request);
            return;
        }
    }
    send_status(request, 404, "");
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (argc != 2 || bind(listener, (struct sockaddr *)&address, size) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) != 0) {
        perror("http_server DIR");
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);
    alarm(LIFETIME_S);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("%d\n", ntohs(address.sin_port));

    struct arena arena = {0};
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        struct request request = {fd, .head = read_head(&arena, fd)};
        answer(&arena, argv[1], &request);
        if (request.fd >= 0)
            close(request.fd);
    }
    arena_free(&arena);
    return EXIT_FAILURE;
}
