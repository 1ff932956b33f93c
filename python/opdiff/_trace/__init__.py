"""The part of `opdiff trace` that runs inside the traced program.

That interpreter may lack opdiff, or have another version of it. So sitecustomize.py loads this
package under a private name, and its modules import only each other and the standard library.
"""
