/* A classifier exported by dpplc: C99, needs only libm, allocates nothing, is thread-safe.
 * Do not compile it with -ffast-math.
 *
 * These declarations are the same for every model. To link several, compile each with its own
 * -DDPPLC_PREFIX=name_, and include the header once under each definition of DPPLC_PREFIX.
 */
#ifndef DPPLC_PREFIX
#define DPPLC_PREFIX dpplc_
#endif
#define DPPLC_PASTE(prefix, name) prefix##name
#define DPPLC_JOIN(prefix, name) DPPLC_PASTE(prefix, name)
#define DPPLC(name) DPPLC_JOIN(DPPLC_PREFIX, name)

#ifdef __cplusplus
extern "C" {
#endif

extern const int DPPLC(n_classes), DPPLC(n_numbers), DPPLC(n_texts);
extern const char *const DPPLC(classes)[];
extern const char *const DPPLC(number_names)[];
extern const char *const DPPLC(text_names)[];

/* dpplc_predict scores one row, and returns the position of its likeliest class in dpplc_classes.
 *
 * numbers        the dpplc_n_numbers columns of dpplc_number_names. NAN is missing, a boolean is
 *                0 or 1, and a date is days since 1970-01-01 UTC.
 * texts          the dpplc_n_texts columns of dpplc_text_names, in UTF-8. NULL is missing.
 * group          the row's group id as text, or NULL. Only a model of given groups reads it.
 * probabilities  receives dpplc_n_classes values.
 */
int DPPLC(predict)(const double *numbers, const char *const *texts, const char *group,
                   double *probabilities);

#ifdef __cplusplus
}
#endif
