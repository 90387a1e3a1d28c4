#pragma once

/// Marks what a shared library exports. All else is hidden.
#define CONSOOMER_API __attribute__((visibility("default")))
