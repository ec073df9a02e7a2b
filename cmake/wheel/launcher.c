// One of the compiler's tools in the wheel, whose code is all in libplait-compiler.so.
int PLAIT_TOOL(int argc, char** argv);

int main(int argc, char** argv) { return PLAIT_TOOL(argc, argv); }
