/* The symbols that Rust's standard library expects from Microsoft's C runtime. */
#define IN_SECTION(name) __attribute__((section(name)))

int _fltused;
void *type_info_vtable __asm__("\"??_7type_info@@6B@\"");

/* The linker sorts sections by name, so these bracket the thread-local data and its callbacks. */
IN_SECTION(".tls") char tls_first;
IN_SECTION(".tls$ZZZ") char tls_last;
IN_SECTION(".CRT$XLA") void *const before_callbacks = 0;
IN_SECTION(".CRT$XLZ") void *const after_callbacks = 0;

unsigned _tls_index;

/* IMAGE_TLS_DIRECTORY64. */
const void *const _tls_used[5] = {&tls_first, &tls_last, &_tls_index, &before_callbacks + 1, 0};

/* MinGW's mathematics reports errors here, and nobody listens. */
void __mingw_raise_matherr(void) {}
