// SPDX-License-Identifier: GPL-2.0-only
// The source of the seeds beside it: a PLT, an IFUNC, TLS, an aligned frame and a cleanup.
//   g++ -O2 -shared -fPIC -nostartfiles -Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro \
//	-o library.so library.cc
//   objcopy --strip-all --add-gnu-debuglink=library.so library.so stripped.so
extern "C" {
void external(void *);
extern int which;
__thread int tls;

static int one()
{
	return 1;
}

static int two()
{
	return 2;
}

static void *resolve()
{
	return which ? (void *)one : (void *)two;
}

int pick() __attribute__((ifunc("resolve")));

int l_frame(int size)
{
	char room[size] __attribute__((aligned(64)));

	external(room);
	return size > 3 ? pick() : tls;
}
}

template <class T> struct Guard {
	~Guard()
	{
		external(this);
	}
};

void guarded()
{
	Guard<int> guard;

	external(nullptr);
}
