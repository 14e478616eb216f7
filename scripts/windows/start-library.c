/* A test library's entry point. It has nothing to set up. */
int _DllMainCRTStartup(void) { return 1; }
