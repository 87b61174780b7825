"""Files and jobs of the MATLAB toolbox WISC_MVPA."""
