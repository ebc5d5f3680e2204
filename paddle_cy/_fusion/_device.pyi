# Everything in this extension is reached by `cimport`.
