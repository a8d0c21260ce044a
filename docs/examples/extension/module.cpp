#include <Python.h>
#include <buildkit_fingerprint.h>

int factor();

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "scale", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};

PyMODINIT_FUNC PyInit_scale() {
  char fingerprint[65];
  buildkit_fingerprint(fingerprint);
  PyObject* module = PyModule_Create(&definition);
  if (module && (PyModule_AddIntConstant(module, "factor", factor()) < 0 ||
                 PyModule_AddStringConstant(module, "fingerprint", fingerprint) < 0)) {
    Py_CLEAR(module);
  }
  return module;
}
