//! Pages in the protobuf format, and native histograms.
