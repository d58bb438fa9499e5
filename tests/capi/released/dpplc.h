/* The constants and opaque types behind dpplc/capi.pxd. */
#ifndef DPPLC_H
#define DPPLC_H

/* Rises only on a change that would break compiled callers. Adding a function keeps it. */
#define DPPLC_API_VERSION 1

typedef enum {
    DPPLC_OK = 0,
    DPPLC_BAD_ARGUMENT = 1,          /* a null pointer, or a size, index or option out of range */
    DPPLC_NOT_FINITE = 2,            /* an infinity or a NaN where a number is needed */
    DPPLC_NOT_POSITIVE_DEFINITE = 3
} dpplc_status;

/* The group code of a row whose group the model has not seen, or that has none. */
#define DPPLC_UNSEEN_GROUP (-1)

typedef struct dpplc_stream dpplc_stream;
typedef struct dpplc_scorer dpplc_scorer;

#endif
