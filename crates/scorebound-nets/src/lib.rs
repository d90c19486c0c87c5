//! The U-Net, the MLP and the model folders of scorebound
