"""What is fitted: parameters, fixed parts, the component family and the penalty."""
