# cython: language_level=3, auto_pickle=False
"""The structs of Arrow's C data and C stream interfaces, and who frees them.

An imported type is a tree of `Field`s, and an array a tree of `Level`s. An export has at most one
child at each level, so it is given as a list, outermost first.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_FillInfo, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

cdef extern from "Python.h" nogil:
    ctypedef enum PyGILState_STATE:
        pass
    int Py_IsInitialized()
    PyGILState_STATE PyGILState_Ensure()
    void PyGILState_Release(PyGILState_STATE state)
    void PyBuffer_Release(Py_buffer* view)

cdef enum:
    NULLABLE = 2
    MAX_DEPTH = 64  # Deeper than any Ragged, and the end of a schema that loops.

cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void (*release)(ArrowArrayStream*) noexcept nogil
    void* private_data


# Import.

cdef void* opened(str op, object capsule, bytes name) except NULL:
    if not PyCapsule_IsValid(capsule, name):
        raise TypeError(f"{op}: expected a capsule named {name.decode()!r}, got {capsule!r}.")
    return PyCapsule_GetPointer(capsule, name)


cdef object used_up(str op, str what):
    return ValueError(f"{op}: the Arrow {what} was released already; a capsule can be read once.")


cdef int check_depth(str op, int depth) except -1:
    if depth > MAX_DEPTH:
        raise ValueError(f"{op}: the Arrow data nests more than {MAX_DEPTH} levels deep.")
    return 0


cdef str decoded(const char* text):
    return "" if text == NULL else text.decode("utf-8", "replace")


@cython.final
cdef class Field:
    """A copy of one level of a schema. With a dictionary, `format` is that of the indices."""

    cdef readonly str format, name
    cdef readonly list children
    cdef readonly Field dictionary


cdef Field field_of(str op, ArrowSchema* schema, int depth):
    check_depth(op, depth)
    cdef Field field = Field()
    field.format, field.name, field.children = decoded(schema.format), decoded(schema.name), []
    for index in range(schema.n_children if schema.children else 0):
        if schema.children[index] == NULL:
            raise ValueError(f"{op}: the Arrow schema is malformed: it lacks child {index}.")
        field.children.append(field_of(op, schema.children[index], depth + 1))
    if schema.dictionary != NULL:
        field.dictionary = field_of(op, schema.dictionary, depth + 1)
    return field


def read_schema(str op, capsule):
    """The capsule keeps the schema."""
    cdef ArrowSchema* schema = <ArrowSchema*>opened(op, capsule, b"arrow_schema")
    if schema.release == NULL:
        raise used_up(op, "schema")
    return field_of(op, schema, 0)


@cython.internal
cdef class _Owner:
    """An imported array, released when the last view of its memory goes."""

    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)


@cython.internal
cdef class _Bytes:
    cdef _Owner owner
    cdef const char* start
    cdef Py_ssize_t size

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, <void*>self.start, self.size, 1, flags)


@cython.final
cdef class Level:
    """One level of an imported array."""

    cdef _Owner owner
    cdef const void** buffers
    cdef readonly int64_t length, null_count, offset, buffer_count
    cdef readonly list children
    cdef readonly Level dictionary

    def buffer(self, int64_t index, Py_ssize_t start, Py_ssize_t size):
        """A read-only view of `size` bytes from byte `start`, or None if the buffer is absent."""
        if not 0 <= index < self.buffer_count or self.buffers[index] == NULL:
            return None
        cdef _Bytes view = _Bytes()
        view.owner, view.size = self.owner, size
        view.start = <const char*>self.buffers[index] + start
        return memoryview(view)


cdef Level level_of(str op, _Owner owner, ArrowArray* array, int depth):
    check_depth(op, depth)
    cdef Level level = Level()
    level.owner, level.buffers, level.children = owner, array.buffers, []
    level.length, level.null_count, level.offset = array.length, array.null_count, array.offset
    level.buffer_count = array.n_buffers if array.buffers else 0
    for index in range(array.n_children if array.children else 0):
        if array.children[index] == NULL:
            raise ValueError(f"{op}: the Arrow array is malformed: it lacks child {index}.")
        level.children.append(level_of(op, owner, array.children[index], depth + 1))
    if array.dictionary != NULL:
        level.dictionary = level_of(op, owner, array.dictionary, depth + 1)
    return level


def take_array(str op, capsule):
    """Moves the array out of its capsule, and returns its outermost level."""
    cdef ArrowArray* array = <ArrowArray*>opened(op, capsule, b"arrow_array")
    cdef _Owner owner = _Owner()
    if array.release == NULL:
        raise used_up(op, "array")
    owner.array = array[0]
    array.release = NULL
    return level_of(op, owner, &owner.array, 0)


@cython.final
cdef class Stream:
    """A stream, moved out of its capsule. Its chunks outlive it."""

    cdef str op
    cdef ArrowArrayStream stream

    def __cinit__(self, str op, capsule):
        cdef ArrowArrayStream* given = <ArrowArrayStream*>opened(op, capsule, b"arrow_array_stream")
        if given.release == NULL:
            raise used_up(op, "stream")
        self.op, self.stream = op, given[0]
        given.release = NULL

    def __dealloc__(self):
        if self.stream.release != NULL:
            self.stream.release(&self.stream)

    cdef int check(self, int code) except -1:
        if code == 0:
            return 0
        cdef const char* text = self.stream.get_last_error(&self.stream)
        reason = text.decode("utf-8", "replace") if text != NULL else "it gave no reason"
        raise OSError(code, f"{self.op}: the Arrow stream failed: {reason}")

    def field(self):
        cdef ArrowSchema schema
        cdef int code
        schema.release = NULL
        with nogil:
            code = self.stream.get_schema(&self.stream, &schema)
        self.check(code)
        if schema.release == NULL:
            raise used_up(self.op, "schema")
        try:
            return field_of(self.op, &schema, 0)
        finally:
            schema.release(&schema)

    def next_chunk(self):
        """The outermost level of the next chunk, or None at the end."""
        cdef _Owner owner = _Owner()
        cdef ArrowArray array
        cdef int code
        array.release = NULL
        with nogil:  # The producer may read a file, or wait for threads that need the GIL.
            code = self.stream.get_next(&self.stream, &array)
        self.check(code)
        if array.release == NULL:
            return None
        owner.array = array
        return level_of(self.op, owner, &owner.array, 0)


# Export. Each level has its own allocation, since a consumer may move a child and keep only that.

cdef struct SchemaParts:
    ArrowSchema child
    ArrowSchema* children[1]
    char format[32]

cdef struct ArrayParts:
    ArrowArray child
    ArrowArray* children[1]
    const void* buffers[2]
    Py_buffer memory
    bint has_memory


cdef void* zeroed(size_t size) except NULL:
    cdef void* memory = calloc(1, size)
    if memory == NULL:
        raise MemoryError()
    return memory


cdef void release_schema(ArrowSchema* schema) noexcept nogil:
    cdef SchemaParts* parts = <SchemaParts*>schema.private_data
    if parts.child.release != NULL:
        parts.child.release(&parts.child)
    free(parts)
    schema.release = NULL


cdef void release_array(ArrowArray* array) noexcept nogil:
    cdef ArrayParts* parts = <ArrayParts*>array.private_data
    cdef PyGILState_STATE state
    if parts.child.release != NULL:
        parts.child.release(&parts.child)
    # Any thread may get here, even after Python has shut down.
    if parts.has_memory and Py_IsInitialized():
        state = PyGILState_Ensure()
        PyBuffer_Release(&parts.memory)
        PyGILState_Release(state)
    free(parts)
    array.release = NULL


cdef void drop_schema(object capsule) noexcept:
    cdef ArrowSchema* schema = <ArrowSchema*>PyCapsule_GetPointer(capsule, b"arrow_schema")
    if schema.release != NULL:
        schema.release(schema)
    free(schema)


cdef void drop_array(object capsule) noexcept:
    cdef ArrowArray* array = <ArrowArray*>PyCapsule_GetPointer(capsule, b"arrow_array")
    if array.release != NULL:
        array.release(array)
    free(array)


cdef ArrowSchema* only_child(ArrowSchema* schema) noexcept:
    return schema.children[0] if schema.n_children == 1 and schema.children else NULL


def schema_capsule(list formats, flags_from=None):
    """`flags_from` is a schema capsule whose levels say which of these are declared nullable."""
    cdef ArrowSchema* model = NULL
    if flags_from is not None:
        model = <ArrowSchema*>opened("__arrow_c_array__", flags_from, b"arrow_schema")
    cdef ArrowSchema* schema = <ArrowSchema*>zeroed(sizeof(ArrowSchema))
    cdef SchemaParts* parts
    cdef bytes text
    capsule = PyCapsule_New(schema, b"arrow_schema", drop_schema)
    for depth, each in enumerate(formats):
        text = each.encode()
        if <size_t>len(text) >= sizeof(parts.format):
            raise ValueError(f"the Arrow format {each!r} is too long.")
        parts = <SchemaParts*>zeroed(sizeof(SchemaParts))
        memcpy(parts.format, <const char*>text, len(text))
        parts.children[0] = &parts.child
        schema.private_data, schema.release = parts, release_schema
        schema.format, schema.children = parts.format, parts.children
        schema.n_children = depth + 1 < len(formats)
        # The name and flag that consumers' own list types have, so that the types compare equal.
        schema.name = b"item"
        schema.flags = NULLABLE
        if depth == 0:
            schema.name = b""
        if model != NULL:
            schema.flags, model = model.flags & NULLABLE, only_child(model)
        schema = &parts.child
    return capsule


def array_capsule(list levels):
    """A level is a length and its one contiguous buffer, or None. Nothing is null."""
    cdef ArrowArray* array = <ArrowArray*>zeroed(sizeof(ArrowArray))
    cdef ArrayParts* parts
    capsule = PyCapsule_New(array, b"arrow_array", drop_array)
    for depth, (length, memory) in enumerate(levels):
        parts = <ArrayParts*>zeroed(sizeof(ArrayParts))
        parts.children[0] = &parts.child
        array.private_data, array.release = parts, release_array
        array.buffers, array.children = parts.buffers, parts.children
        array.length, array.n_buffers, array.n_children = length, 1, depth + 1 < len(levels)
        if memory is not None:
            PyObject_GetBuffer(memory, &parts.memory, PyBUF_SIMPLE)
            parts.has_memory, parts.buffers[1], array.n_buffers = True, parts.memory.buf, 2
        array = &parts.child
    return capsule
