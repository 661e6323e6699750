/*
 * hooks.h
 *	  Installing the executor hooks and the transaction callbacks, when the library is loaded.
 */
#ifndef HM_HOOKS_H
#define HM_HOOKS_H

extern void hm_install_executor_hooks(void);
extern void hm_install_xact_callbacks(void);

#endif
