/* Marks what the shared library exports. All else in it is hidden. */
#pragma once

#ifdef __cplusplus
#define ISOFUSE_API [[gnu::visibility("default")]]
#define ISOFUSE_PRIVATE [[gnu::visibility("hidden")]]
#else
#define ISOFUSE_API
#endif
