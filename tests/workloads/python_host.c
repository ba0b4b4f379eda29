// SPDX-License-Identifier: GPL-2.0-only
/* A python that links libpython. It refers to a variable, so the linker gives it a copy of that. */
int python_main(int count, char **arguments) __asm__("Py_BytesMain");
extern char code_type[] __asm__("PyCode_Type");

int main(int count, char **arguments)
{
	return *(volatile long *)code_type < 0 ? 1 : python_main(count, arguments);
}
