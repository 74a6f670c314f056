#include "python/native/results.h"

namespace isofuse::python {
namespace {

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const tools::Failure& failure) {
    const nb::object exception = ToException({failure.code(), failure.what()});
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

nb::list ListDevices(const std::string& backend) {
  nb::list devices;
  for (const Device& device : Must(WithoutGil([&] { return Devices(backend); }))) {
    devices.append(Fields(device));
  }
  return devices;
}

void Bind(nb::module_& module) {
  nb::set_leak_warnings(false);  // Python need not destroy what is alive when it exits.
  nb::register_exception_translator(Translate);
  module.def("version", Version).def("backends", Backends).def("devices", ListDevices);
  BindTokenizer(module);
  BindModel(module);
  BindReply(module);
  BindSession(module);
  BindChat(module);
  BindSpeech(module);
}

}  // namespace
}  // namespace isofuse::python

NB_MODULE(_native, module) { isofuse::python::Bind(module); }
