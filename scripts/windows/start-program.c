/* A test program's entry point. Rust reads its arguments from Windows, so main needs none. */
int main(int, char **);
void ExitProcess(unsigned);

void mainCRTStartup(void) { ExitProcess(main(0, 0)); }
