# Like many makefiles, this one lists no headers and does not notice a change of ARCH.
ARCH ?= 80

app: main.o libscale.a
	nvcc -arch=sm_$(ARCH) $(LDFLAGS) -o $@ $^

libscale.a: scale.o
	ar rcs $@ $^

%.o: %.cu
	nvcc -arch=sm_$(ARCH) -c $< -o $@

%.o: %.cpp
	$(CXX) -c $< -o $@
