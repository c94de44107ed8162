//! Pages through Otolith into a real Prometheus, beside one that scrapes them itself.
