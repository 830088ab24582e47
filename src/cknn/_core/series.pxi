# Reading series, which may differ in length, into panels.
#
# All the steps of all the series are the rows of one matrix, with a column for each channel. A
# panel holds eight series, step by step and within each step channel by channel. A series that is
# shorter than the others repeats its last step, which widens no range of its values.
#
# Uses: primitives, task, matrix.

cdef struct SeriesPanel:
    double* values
    Py_ssize_t n_channels
    Py_ssize_t shortest, longest
    double lengths[LANES]


@cython.final
cdef class SeriesReader:
    """Series i is the steps from `starts[i]` up to `starts[i + 1]`. One thread may use it."""

    cdef object arrays
    cdef const int64_t* starts
    cdef Matrix runs  # row i starts at step i, and runs on through as many values as are wanted
    cdef Py_ssize_t n_channels, longest

    def __init__(self, arrays):
        steps, starts, self.longest = self.arrays = arrays
        self.runs, self.starts = Matrix(steps), integers_of(starts)
        self.n_channels, self.runs.column_stride = self.runs.n_columns, self.runs.item_size
        self.runs.row_stride = self.n_channels * self.runs.item_size

    cdef void fetch(self, Py_ssize_t row) noexcept nogil:
        self.runs.n_columns = (self.starts[row + 1] - self.starts[row]) * self.n_channels
        self.runs.fetch(self.starts[row])

    cdef void gather(
        self, const int64_t* rows, Py_ssize_t count, SeriesPanel* panel
    ) noexcept nogil:
        """Fill a panel from up to eight series. Spare lanes repeat the last one."""
        cdef int64_t firsts[LANES]
        cdef Py_ssize_t lane, row, at, end, n_read, latest = 0, n_channels = self.n_channels
        cdef double* values
        for lane in range(LANES):
            row = rows[min(lane, count - 1)]
            firsts[lane], latest = self.starts[row], max(latest, self.starts[row])
            panel.lengths[lane] = self.starts[row + 1] - self.starts[row]
        panel.n_channels = n_channels
        panel.shortest = <Py_ssize_t>f64_least(f64_load(panel.lengths))
        panel.longest = <Py_ssize_t>f64_greatest(f64_load(panel.lengths))
        # Vectors read on into the next series, as far as that stays within the matrix.
        n_read = min(panel.longest, self.runs.n_rows - latest)
        self.runs.n_columns = n_read * n_channels
        self.runs.gather(firsts, LANES, panel.values)
        for lane in range(LANES if panel.shortest < panel.longest else 0):
            values, end = panel.values + lane, <Py_ssize_t>panel.lengths[lane] * n_channels
            for at in range(n_read * n_channels, end):
                values[at * LANES] = self.runs.value(firsts[lane], at)
            for at in range(end, panel.longest * n_channels):
                values[at * LANES] = values[(at - n_channels) * LANES]
