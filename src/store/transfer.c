#include "store/transfer.h"

#include "core/file.h"
#include "core/version.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CONNECT_TIMEOUT_S = 20, STALL_TIMEOUT_S = 60, MAX_REDIRECTS = 10 };

#define NETWORK_HINT                                                                               \
    "if this machine needs a proxy, set https_proxy; if it has no network, fetch on one that has"
#define TLS_HINT "if your site has its own certificate authority, point CURL_CA_BUNDLE at its file"

/* Any other code is final. */
static const struct {
    CURLcode code;
    enum outcome outcome;
    const char *hint;
} curl_failures[] = {
    {CURLE_COULDNT_RESOLVE_PROXY, OUTCOME_RETRY, "check https_proxy and http_proxy"},
    {CURLE_COULDNT_RESOLVE_HOST, OUTCOME_RETRY, NETWORK_HINT},
    {CURLE_COULDNT_CONNECT, OUTCOME_RETRY, NETWORK_HINT},
    {CURLE_OPERATION_TIMEDOUT, OUTCOME_RETRY, NETWORK_HINT},
    {CURLE_SSL_CONNECT_ERROR, OUTCOME_RETRY, ""},
    {CURLE_PARTIAL_FILE, OUTCOME_RETRY, ""},
    {CURLE_GOT_NOTHING, OUTCOME_RETRY, ""},
    {CURLE_SEND_ERROR, OUTCOME_RETRY, ""},
    {CURLE_RECV_ERROR, OUTCOME_RETRY, ""},
    {CURLE_HTTP2, OUTCOME_RETRY, ""},
    {CURLE_HTTP2_STREAM, OUTCOME_RETRY, ""},
    {CURLE_RANGE_ERROR, OUTCOME_RESTART, ""},
    {CURLE_BAD_DOWNLOAD_RESUME, OUTCOME_RESTART, ""},
    {CURLE_PEER_FAILED_VERIFICATION, OUTCOME_URL_FAILED, TLS_HINT},
    {CURLE_SSL_CACERT_BADFILE, OUTCOME_URL_FAILED, TLS_HINT},
};

static size_t receive(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    size_t len = size * count;
    transfer->too_long = transfer->have + len > transfer->limit;
    if (transfer->too_long)
        return 0;
    if (!file_write_all(transfer->fd, data, len)) {
        transfer->write_errno = errno;
        return 0;
    }
    transfer->have += len;
    return len;
}

/* Debian's, RHEL's and SUSE's. A libcurl that was built elsewhere knows only its own. */
static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                             "/etc/pki/tls/certs/ca-bundle.crt",
                                             "/etc/ssl/ca-bundle.pem"};

/* The curl program reads these variables, but the library does not. */
const char *transfer_certificates(void)
{
    static const char *const names[] = {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"};
    const char *bundle = NULL;
    for (size_t i = 0; !bundle && i < ARRAY_LEN(names); i++)
        bundle = str_env(names[i]);
    for (size_t i = 0; !bundle && i < ARRAY_LEN(system_bundles); i++)
        bundle = file_exists(system_bundles[i]) ? system_bundles[i] : NULL;
    return bundle;
}

static void use_site_certificates(CURL *curl)
{
    const char *bundle = transfer_certificates(), *dir = str_env("SSL_CERT_DIR");
    if (bundle) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
        curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, bundle);
    }
    if (dir)
        curl_easy_setopt(curl, CURLOPT_CAPATH, dir);
}

bool transfer_begin(struct transfer *transfer, const char *url, const char *path, uint64_t limit,
                    struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    struct stat info;
    CURL *curl = fd >= 0 && fstat(fd, &info) == 0 ? curl_easy_init() : NULL;
    if (!curl) {
        error_errno(err, "cannot write %s", path);
        close(fd);
        return false;
    }
    uint64_t have = (uint64_t)info.st_size;
    *transfer = (struct transfer){curl, path, fd, .resumed_at = have, .have = have, .limit = limit};
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "fabuild/" FABUILD_VERSION);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->detail);
    curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)have);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L); /* never to file:// */
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_TIMEOUT_S);
    use_site_certificates(curl);
    return true;
}

static enum outcome judge_status(CURL *curl, double *wait_s, struct error *err)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
#if LIBCURL_VERSION_NUM >= 0x074200
    curl_off_t retry_after = 0;
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
    *wait_s = (double)retry_after;
#else
    (void)wait_s;
#endif
    error_set(err, "HTTP status %ld", status);
    if (status == 404)
        err->errnum = ENOENT;
    if (status == 401 || status == 403)
        error_hint(err, "if the server needs a password, put it in ~/.netrc");
    if (status == 416)
        return OUTCOME_RESTART;
    return status >= 500 || status == 408 || status == 429 ? OUTCOME_RETRY : OUTCOME_URL_FAILED;
}

static enum outcome judge(const struct transfer *transfer, CURLcode code, double *wait_s,
                          struct error *err)
{
    if (transfer->write_errno) {
        errno = transfer->write_errno;
        error_errno(err, "cannot write %s", transfer->path);
        return OUTCOME_DISK_FAILED;
    }
    if (code == CURLE_OK)
        return OUTCOME_ARRIVED;
    if (transfer->too_long) {
        unlink(transfer->path);
        error_set(err, "it is longer than %llu bytes", (unsigned long long)transfer->limit);
        return OUTCOME_URL_FAILED;
    }
    if (code == CURLE_HTTP_RETURNED_ERROR)
        return judge_status(transfer->curl, wait_s, err);
    error_set(err, "%s", transfer->detail[0] ? transfer->detail : curl_easy_strerror(code));
    if (code == CURLE_FILE_COULDNT_READ_FILE || code == CURLE_REMOTE_FILE_NOT_FOUND)
        err->errnum = ENOENT;
    for (size_t i = 0; i < ARRAY_LEN(curl_failures); i++) {
        if (curl_failures[i].code == code) {
            error_hint(err, "%s", curl_failures[i].hint);
            return curl_failures[i].outcome;
        }
    }
    return OUTCOME_URL_FAILED;
}

enum outcome transfer_end(struct transfer *transfer, CURLcode code, double *wait_s,
                          struct error *err)
{
    if (close(transfer->fd) != 0)
        transfer->write_errno = errno;
    *wait_s = 0;
    enum outcome outcome = judge(transfer, code, wait_s, err);
    curl_easy_cleanup(transfer->curl);
    transfer->curl = NULL;
    return outcome;
}
