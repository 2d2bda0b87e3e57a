//! What other projects' programs and servers expect of Muster.
