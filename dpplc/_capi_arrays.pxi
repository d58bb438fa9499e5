# The Python face of capi.pyx, which includes this file.


cdef class Scorer:
    """Scorer(model)

    A model, laid out for ``dpplc_score``. It scores rows of float64 cells: NaN is missing, a
    boolean is 0 or 1, a date is days since 1970-01-01 UTC, and a category is its position in
    ``levels[column]``, or any other number if it is not there.

    Attributes
    ----------
    columns : tuple of str
        The cells of a row, in order.
    levels : dict of str to tuple of str
        The categories of each column that has them, and then training's other texts for them.
    """

    cdef readonly tuple columns
    cdef readonly dict levels
    cdef Handle handle
    cdef object owners

    def __cinit__(self, model):
        cdef const double[:, ::1] features
        cdef const double[::1] points
        predictor = arguments.predictor_of(model)
        self.columns = tuple(source.name for source in predictor.encoding.inputs)
        self.levels, features, points = arguments.levels_and_features(predictor)
        cdef scoring.EnsembleScorer kernel = predictor.scorer
        self.owners = features, points, kernel
        self.handle = Handle(
            n_columns=len(self.columns),
            n_classes=kernel.n_classes,
            n_groups=len(predictor.group_ids or ()),
            encoder=Encoder(features.shape[0], <const Feature*>&features[0, 0], &points[0]),
            kernel=<void*>kernel,
        )

    def score(self, rows, *, group_codes=None):
        """Return the probabilities of rows of cells.

        Parameters
        ----------
        rows : array-like of shape (n, len(columns))
        group_codes : array-like of shape (n,), optional
            Each row's position in ``model.group_ids``, or -1 for an unseen group, the default.

        Returns
        -------
        ndarray of shape (n, classes)
        """
        cdef const dpplc_scorer* scorer = dpplc_scorer_of(self)
        cdef const double[:, ::1] cells = arguments.doubles(
            "rows", rows, (None, self.handle.n_columns), finite=False
        )
        cdef Py_ssize_t n = cells.shape[0]
        cdef const int32_t[::1] codes = arguments.group_codes(group_codes, n, self.handle.n_groups)
        cdef double[::1] work = np.empty(dpplc_score_work_size(scorer))
        probabilities = np.empty((n, self.handle.n_classes))
        cdef double[:, ::1] out = probabilities
        with nogil:
            status = dpplc_score(scorer, &cells[0, 0], &codes[0], n, &work[0], &out[0, 0])
        if status != DPPLC_OK:
            raise Error("rows has an infinite value. Replace it with a number, or with NaN.")
        return probabilities


def uniform(n, *, seed, index=0):
    """Return the first ``n`` draws of ``dpplc_uniform`` on the stream (``seed``, ``index``).

    Each is strictly between 0 and 1. ``seed`` and ``index`` are from 0 to 2**64 - 1.
    """
    return first_draws(dpplc_uniform, n, seed, index)


def normal(n, *, seed, index=0):
    """Return the first ``n`` draws of ``dpplc_normal`` on the stream (``seed``, ``index``)."""
    return first_draws(dpplc_normal, n, seed, index)


cdef object first_draws(double (*draw)(dpplc_stream*) noexcept nogil, n, seed, index):
    cdef Stream stream
    cdef Py_ssize_t i
    streams.seed_stream(&stream, arguments.word("seed", seed), arguments.word("index", index))
    draws = np.empty(arguments.length(n))
    cdef double[::1] out = draws
    with nogil:
        for i in range(out.shape[0]):
            out[i] = draw(<dpplc_stream*>&stream)
    return draws


def truncated_normal(means, positive=True, *, random_state=None):
    """Draw from N(mean, 1) for each mean, given the draw's sign.

    Parameters
    ----------
    means : array-like
        Finite, and as far from zero as you like.
    positive : bool or array-like of bool
        Where true the draw is above zero, elsewhere below. It broadcasts with ``means``.
    random_state : int, numpy.random.Generator or None
        In a loop, pass a generator: an integer gives the same draws at each call.

    Returns
    -------
    ndarray of float64, of the broadcast shape
    """
    cdef Stream stream
    cdef const double[::1] centers
    cdef const uint8_t[::1] signs
    centers, signs, shape = arguments.means_and_signs(means, positive)
    streams.seed_stream(&stream, arguments.seed_of(random_state), 0)
    draws = np.empty(shape)
    cdef double[::1] out = draws.reshape(-1)
    with nogil:
        status = dpplc_truncated_normals(
            <dpplc_stream*>&stream, &centers[0], &signs[0], out.shape[0], &out[0]
        )
    if status != DPPLC_OK:
        raise Error("means must be finite; found an infinity or a NaN.")
    return draws


def cholesky_update(L, x):
    """Return the Cholesky factor of ``L @ L.T + np.outer(x, x)``, in O(d²).

    Parameters
    ----------
    L : array-like of shape (d, d)
        Lower triangular with a positive diagonal, as from `numpy.linalg.cholesky`.
    x : array-like of shape (d,)

    Returns
    -------
    ndarray of shape (d, d)
    """
    return changed_factor(L, x, False)


def cholesky_downdate(L, x):
    """Return the Cholesky factor of ``L @ L.T - np.outer(x, x)``; see `cholesky_update`.

    Raises `dpplc.Error` if that matrix is not safely positive definite.
    """
    return changed_factor(L, x, True)


cdef object changed_factor(L, x, bint down):
    factor = arguments.factor_copy(L)
    cdef double[::1] entries = factor.reshape(-1, order="F")
    cdef double[::1] vector = arguments.doubles("x", x, (len(factor),)).copy()
    with nogil:
        status = change_factor(&entries[0], &vector[0], vector.shape[0], down)
    if status == DPPLC_NOT_POSITIVE_DEFINITE:
        raise Error("L @ L.T - outer(x, x) is not safely positive definite. Factor it afresh.")
    if status != DPPLC_OK:
        raise Error("The factor overflows. Rescale L and x.")
    return factor


def gamma_weights(gram, shift, weights, counts, *, sigma=1.0, concentration=1.0):
    """Return the probabilities γ with which a group joins a new piece, or each existing one.

    Parameters
    ----------
    gram : array-like of shape (d, d)
        ``X.T @ X`` for the group's rows.
    shift : array-like of shape (d,)
        ``X.T @ z``, where z are the rows' latent values.
    weights : array-like of shape (K, d)
        The existing pieces.
    counts : array-like of shape (K,)
        The number of other groups in each piece.
    sigma : float
        The standard deviation of the base measure.
    concentration : float
        λ.

    Returns
    -------
    ndarray of shape (1 + K,)
        The new piece comes first.
    """
    cdef const double[:, ::1] S, w
    cdef const double[::1] b, m
    S, b, w, m = arguments.group_and_pieces(gram, shift, weights, counts)
    cdef double scale = check_sigma("sigma", sigma)
    cdef double mass = check_positive("concentration", concentration)
    cdef double[::1] work = np.empty(dpplc_gamma_work_size(b.shape[0]))
    gammas = np.empty(1 + m.shape[0])
    cdef double[::1] out = gammas
    with nogil:
        status = dpplc_gamma_weights(
            &S[0, 0], &b[0], b.shape[0], &w[0, 0], &m[0], m.shape[0], scale, mass, &work[0], &out[0]
        )
    if status == DPPLC_NOT_POSITIVE_DEFINITE:
        raise Error("gram + I / sigma**2 is not positive definite. Check gram, or lower sigma.")
    if status != DPPLC_OK:
        raise Error("The log weights overflow. Rescale gram, shift and weights.")
    return gammas
