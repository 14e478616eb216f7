/* Wine 8 lacks the library from which Rust takes its random numbers. */
unsigned char SystemFunction036(void *buffer, unsigned length);

int ProcessPrng(void *buffer, unsigned long long length) { return SystemFunction036(buffer, length); }
