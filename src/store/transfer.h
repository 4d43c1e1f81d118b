/* One try at one URL: the libcurl handle, the partial file, and what its outcome means. */
#ifndef STORE_TRANSFER_H
#define STORE_TRANSFER_H

#include "core/error.h"

#include <curl/curl.h>
#include <stdint.h>

struct transfer {
    CURL *curl; /* NULL unless it is running */
    const char *path;
    int fd;
    uint64_t resumed_at, have, limit; /* bytes of the file */
    bool too_long;
    int write_errno;
    char detail[CURL_ERROR_SIZE];
};

enum outcome {
    OUTCOME_ARRIVED,     /* the file is whole, though not yet checked */
    OUTCOME_RETRY,       /* it may work a little later */
    OUTCOME_RESTART,     /* the server cannot go on from where the partial file ends */
    OUTCOME_URL_FAILED,  /* it will not work at this URL */
    OUTCOME_DISK_FAILED, /* it will not work at any */
};

/* The file of the authorities that this site trusts, or NULL. */
const char *transfer_certificates(void);

/* Prepares to append the rest of `url` to `path`, up to `limit` bytes in all. `transfer` must stay
 * where it is until transfer_end. */
bool transfer_begin(struct transfer *transfer, const char *url, const char *path, uint64_t limit,
                    struct error *err);

/* Releases it. Unless the file arrived, `err` says why not, and `*wait_s` is how long the server
 * asked us to stay away, or 0. */
enum outcome transfer_end(struct transfer *transfer, CURLcode code, double *wait_s,
                          struct error *err);

#endif
